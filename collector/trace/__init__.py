"""A live trace: the root process, its unprivileged worker and what passes between them."""
