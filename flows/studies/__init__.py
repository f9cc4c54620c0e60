"""The studies, each written once as a graph of steps. They know nothing of what runs them."""
