"""The offline report: a plain data model, what fills it, and one file for each way to show it."""
