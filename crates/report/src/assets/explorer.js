// Any column against any setting or column, with the other settings pooled, coloured or held.
if (study.columns.length > 0) {
  const MAX_LEVELS = 60;
  const explorer = document.getElementById("explorer");
  const control = (parent, label, input) => {
    document.getElementById(parent).append(element("label", {}, `${label} `, input));
    return input;
  };
  // Gives a function that tells the chosen item.
  const menu = (parent, label, items, name, first) => {
    const select = control(parent, label, element("select", {}, ...items.map((item) => element("option", {}, name(item)))));
    select.selectedIndex = Math.max(0, items.indexOf(first));
    return () => items[select.selectedIndex];
  };
  const named = (item) => item?.name ?? "nothing";
  const colourable = study.settings.filter(({ values }) => values.length <= study.pens.length);
  const gap = study.columns.find(({ name }) => name.split(" ")[0] === "gap");
  const chosenY = menu("axes", "Draw", study.columns, named, gap);
  const chosenX = menu("axes", "against", [...study.settings, ...study.columns], named);
  const otherFactor = colourable.find((setting) => setting.isFactor && setting !== chosenX());
  const chosenColour = menu("axes", "coloured by", [null, ...colourable], named, otherFactor);
  const chosenScale = menu("axes", "on", ["suitable", "linear", "log"], (kind) => `${kind} axes`);
  const held = study.settings.filter(({ values }) => values.length <= MAX_LEVELS).map((setting) => ({
    setting,
    level: menu("held", setting.name, [null, ...setting.values.keys()], (level) => setting.values[level] ?? "all"),
  }));

  const quantile = (sorted, share) => {
    const position = share * (sorted.length - 1);
    const [below, above] = [sorted[Math.floor(position)], sorted[Math.ceil(position)]];
    return below + (above - below) * (position % 1);
  };
  const grouped = (runs, levels) => {
    const groups = [];
    for (const run of runs) (groups[levels?.[run] ?? 0] ??= []).push(run);
    return groups.flatMap((runs, level) => [{ runs, level }]);
  };
  const axisOf = (item, runs) => {
    if (item.levels) return { ...item, at: (run) => item.positions[item.levels[run]] };
    const [low, high] = [Math.min, Math.max].map((pick) =>
      runs.reduce((end, run) => pick(end, item.values[run]), item.values[runs[0]]));
    const isLog = { suitable: low > 0 && high > 20 * low, linear: false, log: true }[chosenScale()];
    return { name: item.name, isLog, at: (run) => item.values[run] };
  };

  const draw = () => {
    const [along, column, colour] = [chosenX(), chosenY(), chosenColour()];
    const fixed = held.map(({ setting, level }) => [setting, level()]).filter(([, level]) => level !== null);
    const matching = [...study.runs.keys()].filter((run) => fixed.every(([{ levels }, level]) => levels[run] === level));
    const known = matching.filter((run) => [along, column].every((item) => item.levels || item.values[run] !== null));
    const [x, y] = [axisOf(along, known), axisOf(column, known)];
    const runs = known.filter((run) => [x, y].every((axis) => !axis.isLog || axis.at(run) > 0));

    const shown = [along, colour, ...fixed.map(([setting]) => setting)];
    const pooled = study.settings.filter((setting) => setting.isFactor && !shown.includes(setting));
    const over = study.repeatsAreSeeds ? pooled.map(named).join(", ") : "all other settings";
    const isCurve = along.levels && along.values.length <= MAX_LEVELS;
    const summary = ({ runs }) => {
      const sorted = runs.map(y.at).sort((a, b) => a - b);
      const shares = over ? [0.5, 0.25, 0.75] : [0.5, 0, 1];
      return [x.at(runs[0]), ...shares.map((share) => quantile(sorted, share))];
    };
    const series = grouped(runs, colour?.levels).map(({ runs, level }) => ({
      name: colour && `${colour.name} ${colour.values[level]}`,
      pen: level,
      points: isCurve ? grouped(runs, along.levels).map(summary) : runs.map((run) => [x.at(run), y.at(run)]),
    }));

    const title = `${column.name} against ${along.name}`;
    const reading = !isCurve ? "A point for each."
      : over ? `The median over ${over}, in a band that holds half of the runs.`
      : "The median over seeds, in a band from the least to the greatest.";
    explorer.querySelector("h3").textContent = title;
    explorer.querySelector("svg").replaceWith(chart(title, x, y, series));
    explorer.querySelector("figcaption").textContent = `${runs.length} of ${study.runs.length} runs. ${reading}`;
  };
  Object.assign(explorer, { hidden: false, onchange: draw });
  draw();
}
