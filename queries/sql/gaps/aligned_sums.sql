-- `aligned_losses`, in the shape of `unit_sums`.
create view aligned_sums as
select run, step, split, unit, r, ticks(loss) as total, 1 as n
from aligned_losses
