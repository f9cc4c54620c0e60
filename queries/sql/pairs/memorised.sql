-- One row per run with a control, probe step and distinct train (context, target) of clean documents.
-- `saved` is the loss that the memory took off it. `by_heart` is what it took off the better of the control and
-- the count baseline, which never saw this occurrence: so neither the language nor the rest of train explains it.
-- `sample` and `idx` are of its first target.
create view memorised as
select
    run, step, context, target, r, r_target, count(*) as n,
    avg(paired.loss) as loss, avg(other_loss) as control_loss, avg(other_loss - paired.loss) as saved,
    avg(baseline.loss) as counts_loss, avg(least(other_loss, baseline.loss) - paired.loss) as by_heart,
    min(paired.sample) as sample, arg_min(paired.idx, (paired.sample, paired.idx)) as idx
from control_pairs as paired
join stored_targets using (sample, idx)
join clean(stored_frequencies, stored_matches) using (sample, idx)
left join (select run, sample, idx, loss from stored_baselines) as baseline using (run, sample, idx)
where split = 'train' and r > 0
group by run, step, context, target, r, r_target
