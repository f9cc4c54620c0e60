-- One row per clean probed target of a corpus, with just the columns of `losses` that a gap needs.
create view counted_losses as
select run, step, sample, split, unit, r, r_target, loss
from stored_scores
join clean(stored_frequencies, stored_matches) using (sample, idx)
