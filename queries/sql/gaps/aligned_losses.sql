-- One row per clean probed target, with r left one out. A target of train text counts itself in r, and one of val
-- text does not. Resampled val blocks are train text.
create view aligned_losses as
select run, step, counted.split, counted.unit, loss, if(r > 0 and 'train' in (counted.split, origin), r - 1, r) as r
from counted_losses as counted
join stored_samples using (sample)
