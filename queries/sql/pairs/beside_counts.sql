-- `beside_control` for the rival `counts`, on val: `other_loss` mixes `control_loss` with `counts_loss`.
create view beside_counts as
from described(counts_pairs)
