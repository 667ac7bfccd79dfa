// Every page works without this script. It adds live updates, keys and the theme switch.
'use strict';

const REFRESH_MS = 2000;
const root = document.documentElement;
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];

// morph changes only what differs, which keeps the focus, the selection and scrolling.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  // A button that does something else now must not inherit the focus or a click.
  const repurposed = old.nodeName === 'BUTTON' && old.value !== fresh.value;
  if (repurposed || old.nodeType !== Node.ELEMENT_NODE || old.nodeName !== fresh.nodeName) {
    old.replaceWith(fresh);
    return;
  }
  for (const {name} of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const {name, value} of fresh.attributes) old.setAttribute(name, value);
  const olds = [...old.childNodes], freshes = [...fresh.childNodes];
  freshes.forEach((child, i) => i < olds.length ? morph(olds[i], child) : old.append(child));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

async function load(address) {
  // Not against location.href, since fetch refuses an address with a password in it.
  const url = new URL(address, location.origin + location.pathname);
  const response = await fetch(url, {signal: AbortSignal.timeout(20000)});
  return new DOMParser().parseFromString(await response.text(), 'text/html');
}

// keepLooking follows a search through a long queue, to the first page that has something to show.
async function keepLooking() {
  const link = one('#keep-looking');
  if (!link) return;
  one('#looking').hidden = false;
  try {
    for (let next = link; next; next = (await load(link.getAttribute('href'))).getElementById(link.id)) {
      link.setAttribute('href', next.getAttribute('href'));
    }
    location.replace(link.href);
  } catch {
    one('#looking').hidden = true;
  }
}

async function refresh() {
  const region = one('[data-live]');
  if (!region) return;
  if (!document.hidden) {
    try {
      const fresh = (await load(location.search)).getElementById(region.id);
      if (fresh) morph(region, fresh);
      one('#stale').hidden = Boolean(fresh);
    } catch {
      one('#stale').hidden = false;
    }
  }
  setTimeout(refresh, REFRESH_MS);
}

function showChosen() {
  const boxes = all('input[form=chosen]'), count = boxes.filter((box) => box.checked).length;
  if (!one('#chosen')) return;
  one('#chosen-count').textContent = `${count} selected:`;
  all('#chosen button').forEach((button) => button.disabled = count === 0);
  if (boxes.length) Object.assign(one('#choose-all'), {checked: count === boxes.length, indeterminate: count > 0 && count < boxes.length});
}

function currentRow() { return document.activeElement.closest('tbody tr, .tree li'); }

function step(by) {
  const links = all('[data-row]'), at = links.indexOf(currentRow()?.querySelector('[data-row]'));
  links[Math.max(at + by, 0)]?.focus();
}

let previousKey = '';

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches('input:not([type=checkbox]), select')) return;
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
document.addEventListener('click', (event) => event.target.closest('#theme') && switchTheme());
document.addEventListener('change', ({target}) => {
  if (target.id === 'choose-all') all('input[form=chosen]').forEach((box) => box.checked = target.checked);
  showChosen();
});
window.addEventListener('pageshow', showChosen);
document.addEventListener('DOMContentLoaded', () => {
  if (one('#onward')) location.replace(one('#onward').href);
  if (one('#notice')) history.replaceState(null, '', new URL(one('#notice').dataset.address, location.href));
  setTimeout(refresh, REFRESH_MS);
  keepLooking();
});

// This runs before the first paint, and last, since a browser may forbid storage.
root.classList.add('js');
if (localStorage.getItem('slmq-theme')) root.dataset.theme = localStorage.getItem('slmq-theme');
