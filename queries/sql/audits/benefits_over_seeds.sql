-- One row per variant and pathway: `benefits` over seeds and documents. `run` is that of the first seed.
create view benefits_over_seeds as
with seeded as materialized (
    select {variant: variant, pathway: pathway} as run, seed as other, step, split, copied as grp, unit, loss, other_loss
    from retrained_pairs
),

-- It helps only if it also does without the passages that clean documents copy from train.
pooled as (
    select
        compared.run.variant, compared.run.pathway, * exclude (run),
        max(low) filter (not grp) over (partition by compared.run) as uncopied_low
    from pooled_differences(seeded, true) as compared
    where statistic = 'val'
),

extremes as (
    select run.variant, run.pathway, min(delta) as delta_min, max(delta) as delta_max
    from (select run, nats(sum(ticks(loss) - ticks(other_loss)), count(*)) as delta from seeded group by run, other)
    group by run
),

firsts as (
    select
        variant, pathway, arg_min(run, seed) as run,
        coalesce(min(leaks) filter (leaks != 'left out'), 'left out') as leaks
    from retrainings
    group by variant, pathway
)

select
    run, pathway, seeds, mean as delta, seed_sd as delta_sd, delta_min, delta_max, low as delta_low, high as delta_high,
    design_verdict(seeds, if(uncopied_low > 0, low, null), high, 'helps', 'hurts', leaks) as verdict,
    seeds_needed, variant
from pooled
join extremes using (variant, pathway)
join firsts using (variant, pathway)
where is_total
order by run, pathway
