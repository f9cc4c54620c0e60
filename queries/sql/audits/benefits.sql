-- One row per finished run and pathway that it was retrained without, from the same seed.
-- `delta` is the retrained model's val loss less the run's: above zero, having the pathway helps.
-- Its interval is over documents. The `verdict` is its design's, from `benefits_over_seeds`.
create view benefits as
with paired as (select run, pathway as other, step, split, 0 as grp, unit, loss, other_loss from retrained_pairs),

compared as (select other as pathway, * exclude (other) from paired_differences(paired, false))

select
    run, pathway, retrained, variant, seed, n_val as n_targets, docs_val as n_docs,
    val_delta as delta, val_delta_low as delta_low, val_delta_high as delta_high, interval_status, verdict, leaks
from compared
join retrainings using (run, pathway, step)
join (select variant, pathway, verdict from benefits_over_seeds) using (variant, pathway)
order by run, pathway
