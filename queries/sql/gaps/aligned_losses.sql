-- One row per probed target, with r left one out: a train target counts itself in r, and a val target does not.
create view aligned_losses as
select run, step, split, unit, loss, if(split = 'train' and r > 0, r - 1, r) as r
from counted_losses
