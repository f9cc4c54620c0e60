-- One row per run and probe step: the least-squares slope of ln gap on ln r, over the exact r from
-- `low` to `high`. A gap that is not positive has no logarithm, and is counted as left out.
create macro gap_slope(low, high) as table
select
    run,
    step,
    regr_slope(if(gap > 0, ln(greatest(gap, 1e-300)), null), ln(r) order by r) as slope,
    count(*) filter (gap > 0) as points,
    count(*) filter (gap <= 0) as left_out
from gap_by_frequency
where r between greatest(low, 1) and high and gap is not null
group by run, step
order by run, step
