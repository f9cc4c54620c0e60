def report(*a, **k):
    return "none"
