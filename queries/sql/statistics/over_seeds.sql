-- The one interval over seeds and documents. `seeded_units` is like the table of `bootstrap`, with a `seed` beside
-- `run`, which stands for the design. Two rows come out per (run, step, grp): the `statistic` val, and gap.
-- With one seed, the interval is over documents alone.
create macro over_seeds(seeded_units) as table
with each_and_all as materialized (
    select {design: given.run, seed: seed} as run, step, grp, split, unit, sum(total) as total, sum(n) as n
    from query_table(seeded_units) as given
    group by given.run, step, grp, split, unit, rollup (seed)
),

statistics as (
    select
        figures.run.design, figures.run.seed, step, grp, n_train, n_val, docs_train, docs_val,
        unnest([
            {statistic: 'val', mean: val_mean, low: val_low, high: val_high, se: val_se, status: val_status},
            {statistic: 'gap', mean: gap, low: gap_low, high: gap_high, se: gap_se, status: gap_status}
        ], max_depth := 2)
    from bootstrap(each_and_all) as figures
),

of_each as (
    select
        design, step, grp, statistic, greatest(count(mean), 1) as seeds,
        avg(mean order by seed) as mean, var_samp(mean order by seed) as of_a_seed,
        avg(se ^ 2 order by seed) as in_one_seed, count(se) = count(mean) as has_documents,
        avg(n_train)::bigint as n_train, avg(n_val)::bigint as n_val
    from statistics
    where seed is not null
    group by design, step, grp, statistic
),

-- A document's luck in one seed shows in the spread of the seeds too, so it must not count twice. Pooling the
-- seeds divides that part of the bootstrap's variance by their number, and leaves the part that they share.
variances as (
    select
        of_each.*, docs_train, docs_val, low, high, has_documents and se is not null as is_sure,
        if(has_documents, status, 'too few documents') as interval_status,
        greatest((seeds * se ^ 2 - in_one_seed) / nullif(seeds - 1, 0), 0) as of_documents
    from of_each
    join (from statistics where seed is null) as pooled using (design, step, grp, statistic)
)

select
    design as run, step, grp, statistic, seeds, n_train, n_val, docs_train, docs_val, mean,
    case when seeds = 1 then low when is_sure then mean - margin(of_a_seed, of_documents, seeds) end as low,
    case when seeds = 1 then high when is_sure then mean + margin(of_a_seed, of_documents, seeds) end as high,
    sqrt(of_a_seed) as seed_sd, interval_status,
    if(
        is_sure, [more for more in range(2, 1001) if margin(of_a_seed, of_documents, more) < abs(mean)][1], null
    ) as seeds_needed
from variances
