-- One row per run with a control, probe step and distinct train (context, target) of clean documents.
-- `saved` is the loss that the memory took off it. `by_heart` is what it took off the better of the control and
-- the count baseline, which never saw this occurrence. A memory can also gain that much by reading the document
-- well, but then it does on val too: `best_on_val` is the most that any val target gains.
-- `sample` and `idx` are of the first such target.
create view memorised as
with gains as materialized (
    select
        run, step, split, sample, idx, context, r, r_target, paired.loss, other_loss, baseline.loss as counts_loss,
        least(other_loss, baseline.loss) - paired.loss as gain
    from control_pairs as paired
    join clean(stored_frequencies, stored_matches) using (sample, idx)
    left join (select run, sample, idx, loss from stored_baselines) as baseline using (run, sample, idx)
),

on_val as (select run, step, max(gain) as best_on_val from gains where split = 'val' group by run, step)

select
    run, step, context, target, r, r_target, count(*) as n,
    avg(gains.loss) as loss, avg(other_loss) as control_loss, avg(other_loss - gains.loss) as saved,
    avg(gains.counts_loss) as counts_loss, avg(gain) as by_heart, best_on_val,
    min(gains.sample) as sample, arg_min(gains.idx, (gains.sample, gains.idx)) as idx
from gains
join stored_targets using (sample, idx)
left join on_val using (run, step)
where split = 'train' and r > 0
group by run, step, context, target, r, r_target, best_on_val
