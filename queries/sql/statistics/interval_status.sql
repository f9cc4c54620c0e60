-- How far an interval can be trusted, from the effective number of units behind it.
create macro interval_status(estimate, effective) as
case
    when estimate is null then 'one side is empty'
    when effective < 20 then 'too few documents'
    when effective < 100 then 'approximate'
    else 'ok'
end
