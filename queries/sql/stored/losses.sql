-- One row per probed target, leaked or not. `unit` is what the bootstrap resamples; `seen` is how often one
-- epoch of training held the context; `r_target` is how often this very target followed it in the train corpus.
create view losses as
select
    run, step, split, doc, pos, visible, context, target, r, loss,
    coalesce(seen, r) as seen, r_target, who.unit, sample, idx, match, repeat, leaked, copied, bytes
from stored_scores
join stored_targets as who using (sample, idx)
left join stored_frequencies using (sample, idx)
left join matched using (sample, idx)
