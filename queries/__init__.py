"""SQL views over the warehouse, and the charts and reports drawn from them."""
