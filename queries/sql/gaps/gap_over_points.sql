-- One row per run, probe step and bin of r, and one with bin 'all'. Each exact r counts once, whatever its size.
create view gap_over_points as
with points as (
    select run, step, unnest([bin_of(r), -2]) as grp, gap, n_train, n_val
    from gap_by_frequency
    where r > 0 and gap is not null
)

select
    run, step, bin, r_min, r_max, count(*) as points, sum(n_train)::bigint as n_train, sum(n_val)::bigint as n_val,
    avg(gap order by gap) as mean_gap, median(gap) as median_gap
from points
join bins using (grp)
group by run, step, bin, r_min, r_max
order by run, step, r_min
