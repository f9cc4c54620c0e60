-- The loss of a mixture of two predictions, of which the second has the share `weight`.
create macro mixed_loss(loss, other_loss, weight) as
-ln(greatest((1 - weight) * exp(-loss::double) + weight * exp(-other_loss::double), 1e-300))
