-- One row per run, probe step and bin of r, and one with bin 'all': its design's val loss and gap, with intervals
-- over seeds and documents.
create view gap_over_seeds as
with by_bin as (
    select design, run, step, bin_of(r) as bin_number, split, unit, sum(total) as total, sum(n) as n
    from clean_sums(related_unit_sums, related_unsummed_scores, related_frequencies, related_matches)
    join designs using (run)
    where is_counted and design_in_view
    group by design, run, step, bin_number, split, unit
),

units as (
    select design as run, by_bin.run as seed, step, unnest([bin_number, -2]) as grp, split, unit, total, n from by_bin
),

pooled as materialized (select run as design, * exclude (run) from over_seeds(units))

select
    run, step, bin, r_min, r_max, val.seeds, val.n_train, val.n_val, val.docs_train, val.docs_val,
    val.mean as val_loss, val.low as val_low, val.high as val_high,
    gap.mean as gap, gap.low as gap_low, gap.high as gap_high, gap.interval_status, old_probe, stored_runs.leaks
from (from pooled where statistic = 'val') as val
join (from pooled where statistic = 'gap') as gap using (design, step, grp)
join designs using (design)
join stored_runs using (run)
join bins using (grp)
order by run, step, r_min, bin
