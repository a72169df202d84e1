"""Examples and the places they come from."""
