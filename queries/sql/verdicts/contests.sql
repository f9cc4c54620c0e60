-- One row per run of a design in view, and its `rival`, which is the run `other`. A `contest` is one design against
-- one design of rival. Its seeds must be independent, so each run and each rival `is_counted` once: by choice in
-- a pair of one seed, and then by the lowest seed.
create view contests as
with stated as (
    select
        ours.run, rival, other, confounds, ours.in_view, ours.id, theirs.id as other_id,
        dense_rank() over (order by ours.design, rival, theirs.design, confounds) as contest,
        (ours.seed is distinct from theirs.seed, ours.seed, ours.run) as precedence,
        if(ours.leaks = 'left out', theirs.leaks, ours.leaks) as leaks
    from related_rivals
    join designs as ours using (run)
    join designs as theirs on theirs.run = other
),

runs_once as (
    select *, row_number() over (partition by contest, id order by precedence) = 1 as is_first
    from stated
    qualify bool_or(in_view) over (partition by contest)
)

select
    run, rival, other, contest, confounds, leaks, in_view,
    is_first and row_number() over (partition by contest, other_id, is_first order by precedence) = 1 as is_counted
from runs_once
