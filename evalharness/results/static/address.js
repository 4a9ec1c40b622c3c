// The address holds the whole view, so that it can be shared and Back works. Its keys are:
// benchmark, filter, sort; run and kind (the failures listed); a and b (the runs compared);
// task, and of (the run whose samples are open, or else both of those compared).

function currentView() {
  const hash = location.hash.slice(1);
  // Earlier sites had only the benchmark there.
  return Object.fromEntries(new URLSearchParams(hash.includes("=") ? hash : `benchmark=${hash}`));
}

function addressWith(changes) {
  return `#${new URLSearchParams(Object.entries({ ...currentView(), ...changes }).filter(([, value]) => value))}`;
}

function remember(changes) {
  history.replaceState({ ...history.state, ...changes }, "");
}

function go(changes) {
  remember({ scrolled: scrollY });
  history.pushState({ openedTask: Boolean(changes.task), opened: changes.task && history.state.opened }, "", addressWith(changes));
  render();
}

// For changes that Back should not retrace one by one.
function amend(changes) {
  history.replaceState(history.state, "", addressWith(changes));
  render();
}

function viewLink(changes, attributes, ...children) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
    attributes.after?.();
  };
  // The rest of the view may have changed since the link was drawn.
  const refresh = (event) => (event.currentTarget.href = addressWith(changes));
  const link = { ...attributes, after: null, href: addressWith(changes), onclick, onfocus: refresh, onpointerdown: refresh };
  return html("a", link, children);
}

function closeTask() {
  if (history.state?.openedTask) history.back();
  else amend({ task: null, of: null });
}

// An address cannot hold half of a surrogate pair, though a name can.
function isNamed(name, inAddress) {
  return name === inAddress || new URLSearchParams({ name }).get("name") === inAddress;
}

function rowNamed(rows, name) {
  return rows.find((row) => isNamed(row.run.name, name));
}
