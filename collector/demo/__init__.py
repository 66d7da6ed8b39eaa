"""`collector demo`: a real loop, really traced and stopped. Only the model is scripted."""
