-- Which side of zero an interval lies on. One that holds zero, or that is withheld, says neither.
-- There is no verdict unless the val text is known to be clean.
create macro verdict(low, high, above, below, leaks) as
case when leaks != 'left out' then 'no verdict' when low > 0 then above when high < 0 then below else 'uncertain' end
