"""The only importer of Hermes: hook arguments, profiles, secrets and prices."""
