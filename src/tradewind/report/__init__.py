"""Results, their files, terminal tables and HTML pages. Pages are drawn from saved results alone."""
