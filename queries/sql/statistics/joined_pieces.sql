-- The rows of `units`, as the bootstrap resamples them. `docs` is how many each stands for.
-- A negative unit is a piece of a longer text, and neighbours may overlap or share an article. They are
-- joined into stretches if those vary more than independent pieces would in 19 cases out of 20.
create macro joined_pieces(units) as table
with pieces as materialized (
    select
        run, step, grp, split, unit, total, n,
        total::double - n * sum(total) over side / sum(n) over side as residual,
        (sum(n) over (side order by unit) - n / 2) / sum(n) over side as share_before,
        floor(share_before * greatest(30, floor(sqrt(count(*) over side))))::bigint as stretch
    from query_table(units)
    where unit < 0
    window side as (partition by run, step, grp, split)
),

stretches as (
    select run, step, grp, split, sum(residual) ^ 2 as together, sum(residual ^ 2) as apart
    from pieces
    group by run, step, grp, split, stretch
),

judged as (
    select run, step, grp, split, sum(together) > sum(apart) * (1 + 1.645 * sqrt(2 / count(*))) as correlated
    from stretches
    group by run, step, grp, split
)

select run, step, grp, split, unit, total, n, 1 as docs
from query_table(units)
where unit >= 0
union all
select run, step, grp, split, if(correlated, stretch, -1 - unit) as joined, sum(total), sum(n), count(*)
from pieces
join judged using (run, step, grp, split)
group by run, step, grp, split, joined
