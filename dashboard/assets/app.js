// Every page works without scripts. This one adds selection, keys, notices and the theme switch.
'use strict';

const root = document.documentElement;
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];

// session keeps values from one page of a tab to the next, unless the browser forbids storage.
const session = {
  get(key) {
    try { return JSON.parse(sessionStorage.getItem(`slmq-${key}`)); } catch { return null; }
  },
  set(key, value) {
    try { sessionStorage.setItem(`slmq-${key}`, JSON.stringify(value)); } catch { /* it is only a convenience */ }
  },
};

// keepLooking follows a search through a long queue, to the first page that has something to show.
async function keepLooking() {
  const link = one('#keep-looking');
  if (!link) return;
  one('#looking').hidden = false;
  try {
    for (let next = link; next; next = (await load(link.getAttribute('href'))).page.getElementById(link.id)) {
      link.setAttribute('href', next.getAttribute('href'));
    }
    location.replace(link.href);
  } catch {
    one('#looking').hidden = true;
  }
}

function showChosen() {
  const boxes = all('input[form=chosen]'), chosen = boxes.filter((box) => box.checked), count = chosen.length;
  if (!one('#chosen')) return;
  one('#chosen-count').textContent = `${count} selected:`;
  all('#chosen button').forEach((button) => button.disabled = !chosen.some((box) => box.dataset.actions.includes(button.value)));
  if (boxes.length) Object.assign(one('#choose-all'), {checked: count === boxes.length, indeterminate: count > 0 && count < boxes.length});
}

function saveChosen() {
  session.set('chosen', {address: document.body.dataset.address, ids: all('input[form=chosen]:checked').map((box) => box.value)});
}

// restoreChosen ticks the same tasks again on the way back to a list, wherever their rows are now.
function restoreChosen() {
  if (one('#notice')) session.set('chosen', null);
  const saved = session.get('chosen');
  const cameBack = performance.getEntriesByType('navigation')[0]?.type !== 'navigate' || document.referrer.endsWith('/act');
  if (!cameBack || saved?.address !== document.body.dataset.address) return;
  all('input[form=chosen]').forEach((box) => box.checked = saved.ids.includes(box.value));
}

function currentRow() { return document.activeElement.closest('tbody tr'); }

function step(by) {
  const links = all('[data-row]'), at = links.indexOf(currentRow()?.querySelector('[data-row]'));
  links[Math.max(at + by, 0)]?.focus();
}

let previousKey = '';

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches('input:not([type=checkbox]), select, textarea')) return;
  const section = previousKey === 'g' && all('[data-key]').find((link) => link.dataset.key === event.key);
  previousKey = event.key;
  if (section) section.click();
  else if (event.key === 'j') step(1);
  else if (event.key === 'k') step(-1);
  else if (event.key === 'x') currentRow()?.querySelector('[type=checkbox]')?.click();
  else if (event.key === 'Escape') all('details[open]').forEach((menu) => menu.open = false);
  else if (event.key === '/' && one('#search')) {
    event.preventDefault();
    one('#search').select();
  }
}

function switchTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  root.dataset.theme = (root.dataset.theme ?? system) === 'dark' ? 'light' : 'dark';
  if (root.dataset.theme === system) localStorage.removeItem('slmq-theme');
  else localStorage.setItem('slmq-theme', root.dataset.theme);
}

document.addEventListener('keydown', onKey);
document.addEventListener('click', ({target}) => {
  if (target.closest('#theme')) switchTheme();
  if (target.closest('#dismiss')) one('#notice').remove();
});
document.addEventListener('slmq:updated', showChosen);
document.addEventListener('change', ({target}) => {
  if (target.id === 'choose-all') all('input[form=chosen]').forEach((box) => box.checked = target.checked);
  if (target.id === 'choose-all' || target.matches('input[form=chosen]')) saveChosen();
  showChosen();
});
window.addEventListener('pageshow', showChosen);
document.addEventListener('DOMContentLoaded', () => {
  if (one('#notice')) history.replaceState(null, '', document.body.dataset.address);
  restoreChosen();
  keepLooking();
});

// This runs before the first paint, and last, since a browser may forbid storage.
root.classList.add('js');
if (localStorage.getItem('slmq-theme')) root.dataset.theme = localStorage.getItem('slmq-theme');
