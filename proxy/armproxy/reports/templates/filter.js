const form = document.getElementById("filter");
const groups = [...document.querySelectorAll(".group")].map((element) => ({
  element,
  rows: [...element.children].map((row) => [row, `${row.title} ${row.textContent}`.toLowerCase()]),
}));
function filter() {
  const words = form.elements.text.value.toLowerCase().split(/\s+/);
  const kind = form.elements.kind.value;
  let shown = 0;
  for (const { element, rows } of groups) {
    const before = shown;
    for (const [row, text] of rows) {
      row.hidden = !(words.every((word) => text.includes(word)) && (!kind || row.matches(kind)));
      shown += !row.hidden;
    }
    element.hidden = shown === before;
  }
  form.elements.count.value = `${shown.toLocaleString("en")} shown`;
}
form.hidden = false;
for (const event of ["input", "change"]) form.addEventListener(event, filter);
form.addEventListener("submit", (event) => event.preventDefault());
filter();
