-- One row per run with a control, from the val curves of its design and the control's, as means over seeds.
-- `steps_saved` is how much sooner it reaches the control's lowest loss; NULL if it never does.
-- It is furthest ahead, by `lead`, at `lead_step`. If it ends behind, it `stops_helping` at some step and epoch.
-- Crossings between two probes are interpolated. These describe the curves, and have no intervals.
create view savings as
with epochs as (select run, step, max(epoch) as epoch from related_steps group by run, step),

of_seeds as (
    select
        contest, run, step, nats(sum(ticks(loss)), count(*)) as loss,
        nats(sum(ticks(other_loss)), count(*)) as control_loss
    from clean(seed_pairs, related_matches)
    where split = 'val'
    group by contest, run, step
),

-- Only the probes that every seed has.
curves as (
    select
        contest, step, avg(epoch order by run) as epoch,
        avg(loss order by run) as loss, avg(control_loss order by run) as control_loss
    from of_seeds
    left join epochs using (run, step)
    group by contest, step
    qualify count(*) = max(count(*)) over (partition by contest)
),

neighbours as (
    select
        *, control_loss - loss as ahead,
        lag({step: step, epoch: epoch, loss: loss, ahead: control_loss - loss}) over onward as before,
        min(control_loss) over whole as goal, arg_min(step, (control_loss, step)) over whole as goal_step,
        arg_max(control_loss - loss, step) over whole < 0 as ends_behind
    from curves
    window whole as (partition by contest), onward as (partition by contest order by step)
),

-- How far from the probe before to this one each line is crossed.
stretches as (
    select
        *, before.ahead / nullif(before.ahead - ahead, 0) as until_level,
        (before.loss - goal) / nullif(before.loss - loss, 0) as until_goal
    from neighbours
),

summed_up as (
    select
        contest, count(*) as probes, any_value(goal_step) as control_steps,
        control_steps - round(
            arg_min(coalesce(before.step + until_goal * (step - before.step), step), step) filter (loss <= goal)
        )::bigint as steps_saved,
        max(ahead) filter (ahead > 0) as lead,
        arg_max(step, (ahead, step)) filter (ahead > 0) as lead_step,
        arg_max(epoch, (ahead, step)) filter (ahead > 0) as lead_epoch,
        round(
            arg_max(before.step + until_level * (step - before.step), step) filter (ends_behind and before.ahead > 0)
        )::bigint as stops_helping_step,
        arg_max(before.epoch + until_level * (epoch - before.epoch), step)
            filter (ends_behind and before.ahead > 0) as stops_helping_epoch
    from stretches
    group by contest
)

select run, summed_up.* exclude (contest)
from contests
join summed_up using (contest)
where in_view
order by run
