-- One row per probed target of a corpus: the columns of `losses` that a gap needs, for one join fewer.
create view counted_losses as
select run, step, sample, split, unit, r, r_target, loss
from stored_scores
join stored_frequencies using (sample, idx)
