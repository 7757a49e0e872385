// Runs before the page is drawn: the reader's theme and time zone.
"use strict";
{
  const root = document.documentElement;
  const cookie = (name) => document.cookie.match(`(?:^|; )${name}=([^;]*)`)?.[1];
  const remember = (name, value) => (document.cookie = `${name}=${value}; path=/; max-age=31536000; samesite=lax`);
  window.poolweb = { cookie, remember };

  root.dataset.theme = cookie("poolweb_theme") ?? "system";

  // The server writes and reads times in this zone. A page that it wrote before it knew is asked for again.
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const told = cookie("poolweb_zone");
  remember("poolweb_zone", zone);
  const isNews = told !== zone && cookie("poolweb_zone") === zone;
  if (isNews && root.dataset.zone && root.dataset.zone !== zone) location.reload();
}
