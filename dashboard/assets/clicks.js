// Makes a button act once, and only if it is the one that was aimed at.
'use strict';

const DOUBLE_CLICK_MS = 700, SAME_SPOT_PX = 8, RESUBMIT_MS = 10000;

let pointer = null, submittedAt = 0;

// buttonUnderPointer describes what a click would do now.
function buttonUnderPointer() {
  const button = pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest('button');
  return button?.form ? `${button.value} ${button.closest('[id]:not(button)')?.getAttribute('id')}` : '';
}

// ignoreClicksHere outlasts the page, since the second half of a double click may land on the next one.
function ignoreClicksHere() {
  session.set('ignored-clicks', {...pointer, until: Date.now() + DOUBLE_CLICK_MS});
}

function isUnintended(click) {
  const ignored = session.get('ignored-clicks');
  return click.detail > 1 ||
    Date.now() < ignored?.until && Math.hypot(click.clientX - ignored.x, click.clientY - ignored.y) < SAME_SPOT_PX;
}

document.addEventListener('pointermove', (event) => pointer = {x: event.clientX, y: event.clientY});

document.addEventListener('click', (event) => {
  if (event.detail === 0) return; // a key was pressed
  pointer = {x: event.clientX, y: event.clientY};
  const submits = event.target.closest('button')?.form;
  if ((submits || event.target.closest('a')) && isUnintended(event)) event.preventDefault();
  else if (submits) ignoreClicksHere();
});

document.addEventListener('submit', (event) => {
  if (event.target.getAttribute('method') !== 'post') return;
  if (Date.now() - submittedAt < RESUBMIT_MS) event.preventDefault();
  else submittedAt = Date.now();
});

window.addEventListener('pageshow', () => submittedAt = 0);
