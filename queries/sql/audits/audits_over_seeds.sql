-- `audits` for each run's design, over those of its seeds that had the same audit.
create view audits_over_seeds as
with seeded as (
    select design as run, run as other, step, split, audited.other as grp, unit, loss, other_loss
    from beside_normal(related_audits) as audited
    join designs using (run)
    join clean(related_targets, related_matches) using (sample, idx)
    where is_counted and design_in_view
)

select
    designs.run, step, grp.pathway, grp.mode, seeds, n_val as n_targets, docs_val as n_docs,
    mean as delta, low as delta_low, high as delta_high, interval_status,
    design_verdict(seeds, low, high, 'relied on', 'harmful', leaks) as verdict, seeds_needed, leaks
from pooled_differences(seeded, false) as pooled
join designs on designs.design = pooled.run
where in_view and statistic = 'val'
order by designs.run, step, grp.pathway, grp.mode
