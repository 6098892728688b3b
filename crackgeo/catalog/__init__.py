"""What the user has told us: the sites, and the surveys in their folders."""
