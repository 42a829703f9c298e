"""Pure functions on seeds × examples arrays."""
