-- One row per run with a count baseline and exact r: the baseline's val loss on the run's clean targets.
create view baseline_by_frequency as
with points as (
    select run, r, count(*) as n_val, nats(sum(ticks(loss)), count(*)) as val_loss
    from stored_baselines
    join clean(stored_frequencies, stored_matches) using (sample, idx)
    where split = 'val' and r > 0
    group by run, r
)

select run, r, n_val, val_loss, avg(val_loss) over nearby as smooth_val_loss
from points
window nearby as (partition by run order by r rows between reach(r) preceding and reach(r) following)
order by run, r
