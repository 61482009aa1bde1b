"""The site file's schema and loading."""
