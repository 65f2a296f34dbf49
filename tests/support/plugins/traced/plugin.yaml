name: traced
version: "1"
