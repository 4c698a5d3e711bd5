import { expect, open, test } from "./support";

test("Status says what a changed retention will delete, and when", async ({ page }) => {
  await open(page, "status");
  await expect(page.getByText("The retention has changed")).toHaveText(
    /On \d{4}-.* deletes about 1 sample .* from 2024-03-01 .* such as archive\./,
  );
});
