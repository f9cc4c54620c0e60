"""Between the trainer, which knows only arrays, and the warehouse, which knows no model."""
