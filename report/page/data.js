// What report/render/page_data.c wrote into the page.
export const DATA = JSON.parse(document.getElementById("data").textContent);
