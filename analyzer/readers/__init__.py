"""One file for each format of log or transcript."""
