"""Finds the price of a model call among the sources of prices, and applies new prices to recorded calls."""
