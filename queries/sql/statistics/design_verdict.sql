-- `verdict` for a claim about a design, which takes two seeds or more, and an interval.
create macro design_verdict(seeds, low, high, above, below, leaks) as
case
    when leaks != 'left out' or coalesce(low, high) is null then 'no verdict'
    when seeds < 2 then 'one seed'
    else verdict(low, high, above, below, leaks)
end
