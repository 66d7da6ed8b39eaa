"""`collector doctor`: what works on this host, and the fix for what does not. It tries things instead of guessing."""
