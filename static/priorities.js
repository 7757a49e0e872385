// Focuses the cell that is being edited. Not `autofocus`, to which htmx would go back at every refresh.
"use strict";
document.querySelector(".editing [data-focus]")?.focus();
