-- The mean loss of n targets whose integer losses add up to `total`.
create macro nats(total, n) as total::double / nullif(n, 0) / 1048576
