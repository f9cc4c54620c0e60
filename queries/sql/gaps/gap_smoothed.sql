-- One row per run, probe step and exact r that has a gap, with its moving averages.
create view gap_smoothed as
select
    run, step, r, n_train, n_val, docs_train, docs_val, train_loss, val_loss, gap,
    avg(train_loss) over nearby as smooth_train_loss,
    avg(val_loss) over nearby as smooth_val_loss,
    avg(gap) over nearby as smooth_gap
from gap_by_frequency
where r > 0 and gap is not null
window nearby as (partition by run, step order by r rows between reach(r) preceding and reach(r) following)
order by run, step, r
