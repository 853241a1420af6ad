"""The search methods. Each is one class, and `kernevo.strategies` lists them."""
