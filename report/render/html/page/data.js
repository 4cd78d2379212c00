// What report/render/html/data.c wrote into the page.
export const DATA = JSON.parse(document.getElementById("data").textContent);
